"""From a user's examples to a saved model, and from that to a map."""
