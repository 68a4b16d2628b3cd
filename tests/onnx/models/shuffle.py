"""The order in which tallygrad takes rows, as in core/src/random.rs, for PyTorch to follow."""

SHUFFLE_STREAM = 3


def splitmix(key: int, position: int) -> int:
    z = (key + (position + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def order(rows: int, seed: int, epoch: int) -> list[int]:
    key = splitmix(splitmix(splitmix(seed, 0), SHUFFLE_STREAM), epoch)
    half = max(2, ((rows - 1).bit_length() + 1) // 2)

    def permute(value: int) -> int:
        left, right = divmod(value, 2**half)
        for turn in range(8):
            left, right = right, (left ^ splitmix(key, turn << 32 | right)) % 2**half
        value = left << half | right
        return value if value < rows else permute(value)

    return [permute(position) for position in range(rows)]
