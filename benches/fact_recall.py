"""How often a `next_turn` user gives their goal's fact when the real user gave it in answer to a question.

    python benches/fact_recall.py DATABASE RUN

A fact is a number in the goal, or a word with a capital inside one of its sentences.
"""

import re
import sqlite3
import sys

ANSWERS = """
SELECT d.goal, real.text, simulated.text
FROM corpora AS c
JOIN dialogues AS d ON d.corpus = c.name
JOIN utterances AS simulated USING (corpus, dialogue)
JOIN utterances AS real ON (real.corpus, real.dialogue, real.position) = (c.source, d.source_dialogue, simulated.position)
JOIN utterances AS question
  ON (question.corpus, question.dialogue, question.position + 1) = (real.corpus, real.dialogue, real.position)
WHERE c.name = ? AND real.role = 'user' AND question.role = 'assistant' AND instr(question.text, '?')
"""


def split_words(text: str) -> set[str]:
    return set(re.findall(r"\d+|[a-z]+", text.lower()))


def main() -> None:
    matches = []
    for goal, real, simulated in sqlite3.connect(sys.argv[1]).execute(ANSWERS, [sys.argv[2]]):
        facts = {fact.lower() for fact in re.findall(r"\d+|(?<=[^.!?] )[A-Z][a-z]+", goal)}
        if given := facts & split_words(real):
            matches.append(bool(given & split_words(simulated)))
    print(f"{sum(matches)} of {len(matches)} ({sum(matches) / len(matches):.1%})")


if __name__ == "__main__":
    main()
