"""The order in which tallygrad takes rows, as in core/src/random.rs, for PyTorch to follow."""

SHUFFLE, SPLIT = 3, 4


def splitmix(key: int, position: int) -> int:
    z = (key + (position + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def permute(key: int, value: int, rows: int) -> int:
    half = max(2, ((rows - 1).bit_length() + 1) // 2)
    left, right = divmod(value, 2**half)
    for turn in range(8):
        left, right = right, (left ^ splitmix(key, turn << 32 | right)) % 2**half
    value = left << half | right
    return value if value < rows else permute(key, value, rows)


def first_epoch(rows: int) -> list[int]:
    """With seed 0. The split shuffles the rows too, even when it holds none out."""
    seed = splitmix(0, 0)
    split, epoch = splitmix(seed, SPLIT), splitmix(splitmix(seed, SHUFFLE), 0)
    return [permute(split, permute(epoch, position, rows), rows) for position in range(rows)]
