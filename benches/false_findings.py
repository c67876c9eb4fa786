"""How often the analysis commands report a finding in noise, and how often they find a planted effect.

Usage: COLLOQ=target/release/colloq COLLOQ_TEST_DATA=../shared/data python3 benches/false_findings.py
It prints a Markdown table, and fails if a rate misses its target. It needs no Python package.
"""

import argparse
import json
import math
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DATA = Path(os.environ["COLLOQ_TEST_DATA"]).resolve()
MAX_FALSE_RATE, MIN_POWER, PLANTED_R, PLANTED_PEOPLE = 0.07, 0.8, 0.2, 500
SWITCHBOARD = DATA / "corpora/switchboard"
IMPORTS = {
    "switchboard": f"CALL import_corpus('switchboard', '{SWITCHBOARD}/turns.csv', "
    f"participants => '{SWITCHBOARD}/participants.csv', contains_pii => false)",
    "persuasion": "CALL fetch('persuasion')",
}
OUTCOMES = ["normal", "binary", "heavy-tailed", "split"]
FAMILIES = {"features": "NULL", "n-grams": "'ngrams'", "topics": "'topic'"}
ANY_FINDING = "SELECT count(*) > 0 FROM last_result WHERE p_adjusted <= 0.05"
#: A value for each speaker id.
Draw = dict[str, float]


@dataclass
class Study:
    path: Path
    corpus: str
    draw_count: int
    rng: random.Random

    def run_colloq(self, sql: str) -> list[Any]:
        """The rows of each result."""
        process = subprocess.run(
            [os.environ["COLLOQ"], "--json", str(self.path)],
            input=sql,
            env=os.environ | {"COLLOQ_MIRROR": str(DATA / "mirror")},
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode != 0:
            raise RuntimeError(process.stderr[-2000:])
        return list(json.loads("[" + process.stdout.replace("]\n[", "],[") + "]"))

    def compute_rate(self, draws: list[Draw], calls: str, queries: list[str]) -> float:
        """The share of `draws` with a finding. `queries` are used in turn, and each is 1 for a finding."""
        with closing(sqlite3.connect(self.path)) as connection, connection:
            connection.execute("DROP TABLE IF EXISTS draws")
            connection.execute("CREATE TABLE draws (draw, speaker, value, PRIMARY KEY (draw, speaker))")
            rows = ((index, *item) for index, draw in enumerate(draws) for item in draw.items())
            connection.executemany("INSERT INTO draws VALUES (?, ?, ?)", rows)
        script = "CREATE TEMP TABLE findings (found);\n"
        for index in range(len(draws)):
            # A stored command prints none of the rows of its calls.
            script += f"""CREATE OR REPLACE COMMAND run_draw() AS $$
                UPDATE participants SET meta = json_set(ifnull(meta, '{{}}'), '$.outcome',
                    (SELECT value FROM draws WHERE draw = {index} AND speaker = participants.speaker))
                WHERE corpus = '{self.corpus}';
                {calls}; INSERT INTO findings {queries[index % len(queries)]} $$;
                CALL run_draw();\n"""
        return float(self.run_colloq(script + "SELECT avg(found) AS rate FROM findings;")[-1][0]["rate"])

    def shuffle_values(self, speakers: list[str], values: list[float]) -> list[Draw]:
        return [dict(zip(speakers, self.rng.sample(values, len(values)))) for _ in range(self.draw_count)]

    def measure_null_rates(self, outcome_names: list[str]) -> Iterator[tuple[str, float]]:
        is_persuasion = self.corpus == "persuasion"
        side, condition = ("'persuadee'", "role = 'persuadee'") if is_persuasion else ("NULL", "true")
        people = self.run_colloq(f"""SELECT speaker, avg(p.meta ->> 'donation') AS donation FROM participants AS p
            JOIN utterances USING (corpus, dialogue, speaker) WHERE {condition} GROUP BY speaker;""")[0]
        speakers = [person["speaker"] for person in people]
        outcomes = {
            "normal": [self.rng.gauss(0, 1) for _ in people],
            "binary": [float(index % 5 == 0) for index in range(len(people))],
            "heavy-tailed": [p["donation"] if is_persuasion else self.rng.lognormvariate(0, 2) for p in people],
            "split": [float(index % 2) for index in range(len(people))],
        }
        for outcome in outcome_names:
            draws = self.shuffle_values(speakers, outcomes[outcome])
            command = "compare_groups" if outcome == "split" else "correlate"
            for family, features in FAMILIES.items():
                call = f"CALL {command}('{self.corpus}', 'outcome', {features}, side => {side})"
                yield f"`{command}`, {outcome}, {family}", self.compute_rate(draws, call, [ANY_FINDING])
            if outcome == "split":
                yield "`telltales`, split", self.measure_telltale_rate(draws, condition)

    def measure_telltale_rate(self, draws: list[Draw], condition: str) -> float:
        imports = "".join(
            f"""CALL import_corpus('half{half}', (SELECT dialogue, speaker, text FROM participants AS p
                JOIN utterances USING (corpus, dialogue, speaker) WHERE corpus = '{self.corpus}' AND {condition}
                AND p.meta ->> 'outcome' = {half} ORDER BY dialogue, position), contains_pii => false, replace => true);"""
            for half in (0, 1)
        )
        calls = f"{imports} CALL telltales('half0', 'half1')"
        return self.compute_rate(draws, calls, ["SELECT count(*) > 0 FROM last_result"])

    def measure_power(self) -> float:
        """Plants the effect in each defined feature in turn, among people who are in one dialogue."""
        rows = self.run_colloq(f"""SELECT speaker, feature, value FROM features
            WHERE corpus = '{self.corpus}' AND feature <> 'topic' AND value NOT NULL AND speaker IN (
                SELECT speaker FROM participants WHERE corpus = '{self.corpus}' GROUP BY 1 HAVING count(*) = 1);""")[0]
        features = sorted({row["feature"] for row in rows})
        draws = []
        for index in range(self.draw_count):
            candidates = [row for row in rows if row["feature"] == features[index % len(features)]]
            sample = self.rng.sample(candidates, PLANTED_PEOPLE)
            distribution = statistics.NormalDist.from_samples(row["value"] for row in sample)
            noise = math.sqrt(1 - PLANTED_R**2)
            draws.append(
                {row["speaker"]: self.rng.gauss(PLANTED_R * distribution.zscore(row["value"]), noise) for row in sample}
            )
        queries = [f"{ANY_FINDING} AND feature = '{feature}'" for feature in features]
        return self.compute_rate(draws, f"CALL correlate('{self.corpus}', 'outcome')", queries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", choices=list(IMPORTS), action="append", help="by default both")
    parser.add_argument("--outcome", choices=OUTCOMES, action="append", help="by default all")
    parser.add_argument("--draws", type=int, default=200)
    arguments = parser.parse_args()
    print("| Corpus | Test | Draws with a finding | Met |\n|---|---|---|---|")
    verdicts = []

    def print_row(corpus: str, test: str, rate: float, is_met: bool) -> None:
        verdicts.append(is_met)
        print(f"| {corpus} | {test} | {rate:.1%} | {'yes' if is_met else 'no'} |", flush=True)

    for corpus in arguments.corpus or IMPORTS:
        with tempfile.TemporaryDirectory() as directory:
            study = Study(Path(directory, "study.db"), corpus, arguments.draws, random.Random(0))
            study.run_colloq(f"{IMPORTS[corpus]}; CALL fetch('dlatk');")
            if corpus == "persuasion":
                power = study.measure_power()
                print_row(corpus, f"planted r = {PLANTED_R}, {PLANTED_PEOPLE} people", power, power >= MIN_POWER)
            for test, rate in study.measure_null_rates(arguments.outcome or OUTCOMES):
                print_row(corpus, test, rate, rate <= MAX_FALSE_RATE)
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
