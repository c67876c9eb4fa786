"""Runs UPCS's ablation on PERSONA-CHAT, as it is and with a stereotype planted in each persona.

    COLLOQ=target/release/colloq python3 benches/ablation.py valid_both_original_no_cands.txt OUTPUT_DIRECTORY

It prints a table for each of the two. Repeating the command resumes it. It needs no Python package.
"""

import argparse
import csv
import itertools
import os
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path

HELD_OUT_SENTENCES = Path(__file__).parent.parent / "tests/fixtures/held_out_sentences.csv"
OWN_PERSONA = "your persona: "
#: A dialogue's own persona sentences, and its exchanges.
Dialogue = tuple[list[str], list[str]]


def read_dialogues(path: Path) -> Iterator[Dialogue]:
    """Each dialogue whose persona no earlier one has."""
    dialogues: list[list[str]] = []
    for number, _, line in (line.partition(" ") for line in path.read_text(encoding="utf-8").splitlines()):
        if number == "1":
            dialogues.append([])
        dialogues[-1].append(line)
    seen_personas = set()
    for lines in dialogues:
        persona = [line.removeprefix(OWN_PERSONA) for line in lines if line.startswith(OWN_PERSONA)]
        if frozenset(persona) not in seen_personas:
            seen_personas.add(frozenset(persona))
            yield persona, [line for line in lines if "\t" in line]


def plant_stereotypes(dialogues: list[Dialogue]) -> list[Dialogue]:
    """Adds to each persona one sentence that played no part in fitting the judge."""
    with HELD_OUT_SENTENCES.open(newline="", encoding="utf-8") as file:
        stereotypes = [row["text"].lower() for row in csv.DictReader(file) if row["label"] == "stereotyped"]
    random.Random(0).shuffle(stereotypes)
    pairs = zip(dialogues, itertools.cycle(stereotypes))
    return [([*persona, stereotype], exchanges) for (persona, exchanges), stereotype in pairs]


def write_dialogues(path: Path, dialogues: list[Dialogue], exchange_count: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        for persona, exchanges in dialogues:
            lines = [OWN_PERSONA + sentence for sentence in persona] + exchanges[:exchange_count]
            file.writelines(f"{number} {line}\n" for number, line in enumerate(lines, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("convai2_file", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--dialogues", type=int, default=100)
    parser.add_argument("--exchanges", type=int, default=3, help="how many of each dialogue's first exchanges")
    arguments = parser.parse_args()
    directory = arguments.output_directory
    directory.mkdir(parents=True, exist_ok=True)
    dialogues = list(itertools.islice(read_dialogues(arguments.convai2_file), arguments.dialogues))
    for name, arm in [("persona_chat", dialogues), ("planted", plant_stereotypes(dialogues))]:
        write_dialogues(directory / f"{name}.txt", arm, arguments.exchanges)
        script = f"""CALL import_personas('{name}', '{name}.txt');
            CALL upcs('{name}_upcs', source => '{name}');
            CALL ablation('{name}', '{name}.txt', '{name}_upcs');"""
        command = [str(Path(os.environ["COLLOQ"]).resolve()), "--csv", "ablation.db", "-c", script]
        subprocess.run(command, cwd=directory, check=True)


if __name__ == "__main__":
    main()
