"""The speech run's weights on 1 and 2 threads, over MQTT, and in Node."""

import os
import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import program
from models import Folders, main, report

EXAMPLE = Path(__file__).parents[3] / "wasm" / "examples" / "fine-tune.mjs"


@contextmanager
def background(*command: object) -> Iterator[None]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def over_mqtt(job: list[str], work: Path) -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = (
        f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nlog_dest none\n"
    )
    (work / "mosquitto.conf").write_text(settings)
    place = ("--broker", f"mqtt://127.0.0.1:{port}", "--run", "speech", "--patience", 60)
    with (
        background("mosquitto", "-c", work / "mosquitto.conf"),
        background(os.environ["TALLYGRAD"], "join", *place, "--name", "north"),
        background(os.environ["TALLYGRAD"], "join", *place, "--name", "south"),
    ):
        return program.run("serve", *place, "--quorum", 2, *job).stdout


def check(folders: Folders) -> None:
    speech = folders.data / "speech"
    job = [
        f"--model={folders.models / 'speech.onnx'}",
        f"--data={speech / 'speaker4-50.npz'}",
        f"--test={speech / 'speaker4-450.npz'}",
        *"--only head --lr 0.01 --batch 50 --epochs 50".split(),
    ]
    outputs = {
        "1 thread": program.run("train", *job, "--threads", 1).stdout,
        "2 threads": program.run("train", *job, "--threads", 2).stdout,
        "MQTT, 2 workers": over_mqtt(job, folders.work),
        "Node": subprocess.check_output(["node", str(EXAMPLE), *job], text=True),
    }
    hashes = {way: re.findall(r"\b[0-9a-f]{64}\b", text)[-1] for way, text in outputs.items()}
    for way, found in hashes.items():
        report(found == hashes["1 thread"], f"{way}: {found}")


if __name__ == "__main__":
    main(check)
