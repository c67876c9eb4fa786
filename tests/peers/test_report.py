"""The report in headless Chromium."""

import html
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

MARKUP = '</span></svg><script>document.title = 1</script><img src=x onerror="document.title = 2">'
NAME = "<u>bots</u>"
SCRIPT = """
CALL import_sample('sample');
CALL import_corpus(:name, (
    SELECT dialogue, speaker, :markup || text || printf('%.300c', 'w') AS text FROM utterances));
CALL import_personas(:name, (SELECT 'I am 30. I love chess.' AS text));
UPDATE participants SET gender = :markup WHERE corpus = :name;
INSERT INTO judgings VALUES (:name, :markup, 'none', 'dialogue', NULL, '');
INSERT INTO scores
SELECT corpus, dialogue, NULL, :markup, 1 + rowid % 5, NULL FROM dialogues WHERE corpus = :name;
CALL report('report.html', 'sample', :name, personas => :name, judged => :name, title => :markup, encoder => 'none');
"""
# The report runs no script, so a page around it does the measuring.
PROBE = """<iframe src="report.html" width="WIDTH" height="800" onload="
    const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    all('details').forEach(details => details.open = true);
    const isClipped = text => {
        const [own, plot] = [text, text.closest('svg')].map(part => part.getBoundingClientRect());
        return Math.max(plot.left - own.left, own.right - plot.right, own.bottom - plot.bottom) > 1;
    };
    document.querySelector('pre').textContent = JSON.stringify({
        title: page.title,
        sections: all('h2').map(heading => heading.textContent),
        turns: all('.turn span').map(turn => turn.textContent),
        foreign: all('script, img, u, link, iframe, [src]').length,
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        plots: all('svg').map(plot => plot.getBoundingClientRect().width),
        clipped: all('svg text').filter(isClipped).map(text => text.textContent),
    })"></iframe><pre></pre>"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("report")
    values = ["-p", f"markup={MARKUP}", "-p", f"name={NAME}"]
    subprocess.run([os.environ["COLLOQ"], *values, "-c", SCRIPT], cwd=path, check=True)
    return path


@pytest.mark.parametrize("width", [375, 1280])
def test_markup_stays_text_and_the_page_fits(directory: Path, width: int) -> None:
    probe = directory / "probe.html"
    probe.write_text(PROBE.replace("WIDTH", str(width)))
    command = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        f"--user-data-dir={directory / 'profile'}",
        "--dump-dom",
        probe.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    found = json.loads(html.unescape(re.findall(r"<pre>(.*)</pre>", dom, re.DOTALL)[0]))

    assert found["title"] == MARKUP
    assert found["sections"] == [f"{NAME} against sample", f"Personas: {NAME}", f"Scores: {NAME}"]
    assert any(turn.startswith(MARKUP) for turn in found["turns"])
    assert found["foreign"] == 0
    assert found["overflow"] == 0
    assert len(found["plots"]) > 20
    assert min(found["plots"]) > 280
    assert found["clipped"] == []
