"""Prints the peak MiB of a process in which Flower averages 100 updates of a million parameters."""

import os
from pathlib import Path

import numpy as np

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"


def main() -> None:
    from flwr.common import Code, FitRes, Status, ndarrays_to_parameters
    from flwr.server.strategy.aggregate import aggregate_inplace

    # A strategy is handed the whole round at once. This is the leaner of its two ways to average.
    updates = (np.full(1_002_570, client, dtype=np.float32) for client in range(100))
    replies = [
        (None, FitRes(Status(Code.OK, ""), ndarrays_to_parameters([it]), 16, {})) for it in updates
    ]
    assert np.allclose(aggregate_inplace(replies)[0], 49.5), "wrong mean"
    print(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024)


if __name__ == "__main__":
    main()
