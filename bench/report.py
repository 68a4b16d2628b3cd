"""Results as Markdown, for the terminal and for the manual."""

import re
import subprocess
from pathlib import Path

from commands import BENCH, Line

PAGE = BENCH.parent / "docs/performance.md"
FEATURES = {"avx2": "AVX2", "avx512f": "AVX-512", "hypervisor": "virtual"}
HEADER = """\
| Work | Unit | tallygrad | Beside | Its figure | Ratio | Target |
|---|---|--:|---|--:|--:|---|"""


def figure(value: float) -> str:
    """Three significant digits, which is more than two runs agree on."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def table_row(result: Line) -> str:
    def cell(name: str) -> str:
        return figure(result[name]) if name in result else ""

    beside = [result["peer"]] if "peer" in result else []
    beside += [f"{name} **failed**" for name in result.get("failed", [])]
    verdict = ("met" if result["met"] else "**missed**") if "met" in result else ""
    cells = [result["work"], result["unit"], cell("value") or "**failed**", "; ".join(beside)]
    cells += [cell("peer_value"), cell("ratio"), verdict and f"{cell('target')}, {verdict}"]
    return f"| {' | '.join(cells)} |"


def machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text()

    def field(name: str) -> str:
        found = re.search(rf"^{name}\s*: (.*)", cpu, re.MULTILINE)
        return found[1] if found else "unknown"

    def version(program: str) -> str:
        try:
            return subprocess.check_output([program, "--version"], text=True).splitlines()[0]
        except OSError:
            return "none"

    flags = field("flags").split()
    processor = [field("model name"), f"family {field('cpu family')}"]
    processor += [name for flag, name in FEATURES.items() if flag in flags]
    tools = [version("rustc").split(" (")[0], f"Node {version('node')}", version("cc")]
    return f"- CPU: {', '.join(processor)}\n- Tools: {'; '.join(tools)}"


def replace(page: str, name: str, text: str) -> str:
    """Replaces the lines between a marker and the next empty line."""
    marker = f"<!-- scripts/bench {name} -->\n"
    before, found, rest = page.partition(marker)
    if not found:
        raise SystemExit(f"error: {PAGE} has no line {marker}")
    after = rest.partition("\n\n")[2]
    return f"{before}{marker}{text}\n\n{after}".rstrip() + "\n"


def refresh(part: str, results: list[Line]) -> None:
    table = "\n".join([HEADER, *map(table_row, results)])
    page = replace(PAGE.read_text(encoding="utf-8"), part, table)
    PAGE.write_text(replace(page, "machine", machine()), encoding="utf-8")
