import torch

from fsrs.nn import storage


def test_any_damage_is_noticed(tmp_path):
    path = tmp_path / "entry"
    tensors = {"w": torch.arange(6.0).view(2, 3).T, "n": torch.tensor(7)}
    storage.write(path, storage.Stored(tensors, {"step": 3}))
    stored, whole = storage.read(path), path.read_bytes()
    torch.testing.assert_close(dict(stored.tensors), tensors)
    assert stored.facts == {"step": 3}
    for index in range(len(whole)):
        flipped = whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :]
        for damaged in (whole[:index], flipped):
            path.write_bytes(damaged)
            assert storage.read(path) is None
