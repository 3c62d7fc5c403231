"""The limits on what is read, which stop a damaged or hostile file from filling memory or disk."""

ROW_BYTES = 2_000_000  # of a delimited file
OBJECT_BYTES = 16 << 20  # of a JSON object
NAME_CHARACTERS = 131_072
COLUMNS = 16_384  # as in a spreadsheet
_UNPACKED_BYTES, _UNPACKED_RATIO = 1 << 30, 100


def most_unpacked(packed: int) -> int:
    """The bytes that a file of that size may unpack to."""
    return max(_UNPACKED_BYTES, _UNPACKED_RATIO * packed)


def check_unpacked(unpacked: int, packed: int) -> None:
    """Refuse a file that unpacks to far more than real data does."""
    if unpacked > most_unpacked(packed):
        raise ValueError(
            f"it unpacks to more than {_UNPACKED_BYTES >> 30} GiB and to more than "
            f"{_UNPACKED_RATIO} times its size, which is the limit"
        )
