"""ConvoKit loads an exported corpus, and colloq reads back what ConvoKit then writes."""

import json
import os
import subprocess
import sys
from pathlib import Path

LOAD = """
import json
from convokit import Corpus

corpus = Corpus(filename="kit")
corpus.dump("again", base_path=".")
dialogues = {}
for conversation in corpus.iter_conversations():
    assert conversation.check_integrity(verbose=False)
    [path] = conversation.get_root_to_leaf_paths()
    dialogues[conversation.id] = [
        [turn.speaker.id, turn.speaker.meta["age"], conversation.meta["topic"], turn.text]
        for turn in path
    ]
json.dump(dialogues, open("loaded.json", "w"))
"""
TURNS = """SELECT dialogue, speaker, age, topic, text FROM utterances
    JOIN participants USING (corpus, dialogue, speaker) JOIN dialogues USING (corpus, dialogue)
    WHERE corpus = '{}' ORDER BY dialogue, position"""


def test_convokit_loads_an_exported_corpus(tmp_path: Path) -> None:
    def run_colloq(sql: str) -> bytes:
        return subprocess.check_output([os.environ["COLLOQ"], "-json", "t.db", sql], cwd=tmp_path)

    # Its full requirements bring spaCy and more, which loading a corpus does not use.
    install = ["install", "--quiet", "--no-deps", "--target", str(tmp_path), "convokit==5.0.0"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    run_colloq(
        "CALL import_sample('s'); UPDATE utterances SET text = text || ' é😀' WHERE position = 1;"
        "CALL export_corpus('s', 'kit')"
    )
    environment = os.environ | {"HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", LOAD], cwd=tmp_path, env=environment, check=True)

    colloq_turns = json.loads(run_colloq(TURNS.format("s")))
    loaded = json.loads((tmp_path / "loaded.json").read_text())
    convokit_turns = [[dialogue, *turn] for dialogue in sorted(loaded) for turn in loaded[dialogue]]
    assert convokit_turns == [list(row.values()) for row in colloq_turns]
    run_colloq("CALL import_corpus('back', 'again')")
    assert json.loads(run_colloq(TURNS.format("back"))) == colloq_turns
