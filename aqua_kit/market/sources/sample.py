"""The sample market: skfolio's adjusted closes of 20 US stocks, read from that package and never copied."""

import hashlib
from importlib.metadata import distribution

import pandas as pd

from aqua_kit.errors import DataError

SAMPLE = "sample"
SAMPLE_CHECKSUM = "c61573cf7a3bb0cd6c4aefda0a7ee16685211b824b276908156346b0339469c9"


def load_sample(checksum: str | None) -> pd.DataFrame:
    # What `skfolio.datasets.load_sp500_dataset` does, without the seconds that importing skfolio takes.
    path = distribution("skfolio").locate_file("skfolio/datasets/data/sp500_dataset.csv.gz")
    closes = pd.read_csv(path, index_col=0, parse_dates=True, date_format="%Y-%m-%d")
    text = closes.to_csv(float_format="%.6f", date_format="%Y-%m-%d", lineterminator="\n")
    found = hashlib.sha256(text.encode()).hexdigest()
    if checksum not in (None, found):
        raise DataError(
            f"The installed skfolio ships other sample prices (checksum {found}) than the card pins ({checksum}). "
            "Install the skfolio that the study was made with, or set the card key `checksum` to accept these."
        )
    return closes
