#!/usr/bin/env python3
"""Measure how many of pdftotext's words agac keeps, over the PDFs in some folders.

Usage: scripts/compare_pdf_text.py AGAC FOLDER...

It needs pdftotext, from Poppler. A word is a run of letters and digits after Unicode's NFKC, and
counts as often as it occurs. A file in which pdftotext finds no word is left out, and one that agac
refuses scores 0. The project's model is the fake one, so nothing is called.
"""

from __future__ import annotations

import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import unicodedata
from collections import Counter
from pathlib import Path

WORKFLOW = """\
name: flow
defaults:
  model_vendor: agac-provider
  model_name: fake
  data_source: {type: staging, scanned_pages: skip}
  chunk_config: {split_method: chars, chunk_size: 4000000, chunk_overlap: 0}
actions:
  - {name: read, prompt: Read it., schema: {ok: boolean}, context_scope: {observe: [source.*]}}
"""


def count_words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text)))


def output_of(command: list[str], folder: Path | None = None) -> str:
    process = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return process.stdout.decode(errors="replace")


def agac_text(agac: str, pdf: Path) -> str:
    """Returns the text that agac extracts from the file, or nothing if it refuses it."""
    with tempfile.TemporaryDirectory() as name:
        project = Path(name)
        flow = project / "agent_workflow" / "flow"
        (flow / "agent_config").mkdir(parents=True)
        (flow / "agent_io" / "staging").mkdir(parents=True)
        (project / "agent_actions.yml").write_text("default_agent_config: {}\n")
        (flow / "agent_config" / "flow.yml").write_text(WORKFLOW)
        shutil.copy(pdf, flow / "agent_io" / "staging" / "in.pdf")
        output_of([agac, "run", "-a", "flow"], project)
        records = output_of([agac, "records", "-w", "flow", "-a", "read"], project)
    return "".join(record["content"]["source"]["content"] for record in json.loads(records or "[]"))


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    agac = str(Path(sys.argv[1]).resolve())
    shares = []
    for pdf in sorted(pdf for folder in sys.argv[2:] for pdf in Path(folder).rglob("*.pdf")):
        expected = count_words(output_of(["pdftotext", str(pdf.resolve()), "-"]))
        if expected:
            kept = expected & count_words(agac_text(agac, pdf))
            shares.append(sum(kept.values()) / sum(expected.values()))
            print(f"{shares[-1]:7.1%}  {pdf}", flush=True)
    if not shares:
        sys.exit("pdftotext found no words in these folders")
    print(f"{statistics.mean(shares):7.1%}  the mean of {len(shares)} files")


if __name__ == "__main__":
    main()
