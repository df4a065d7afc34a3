import html
import json
import random
from pathlib import Path, PureWindowsPath

import pytest
from bs4 import BeautifulSoup
from markupsafe import escape

from aqua_kit.formula.libraries import LIBRARIES, library
from aqua_kit.views.site.outputs import Outputs, chart
from aqua_kit.views.site.redaction import Redactor
from tests.views.texts import KEY

ELSEWHERE = Redactor(["none"], [], ["book_value"])
"""It knows no folder, as when a study is published on another machine than it was run on."""
HERE = Redactor([KEY], [Path("/volume"), Path("/tmp"), Path("/usr/local"), Path("/pool/ann's work, to do")])

ORDINARY = [
    "close /volume/adv20",
    "5%/day/stock",
    "5 % /day/stock, or $3/share/day and €2/MWh/day",
    "costs of 2 bps /side/trade",
    "high / low / 2 and a/b/c and (a)/b/c",
    "rank(-returns) /ts_std_dev(returns, 20)/ts_mean(volume, 20)",
    "(high - low) /close/vwap*100",
    "divide it by /volume/adv20.",
    "close /var/adv20",
    "in /book_value/close",
    "ebit /sales/assets",
    "returns /beta/sigma/size and |x|/sigma/mu",
    "1 /2/3 and 1/2/2020, 2020/01/02 and 12 /31/2020",
    "long/short, and/or P/E, 24/7, w/o n/a",
    '"long"/short/flat and **/x/y',
    "收益/风险/成本",
    "https://example.org/home/ann/prices.csv?next=/home/feed#/a/b",
    "see http://example.org:8080/usr/local/a.html, s3://bucket/data/bars.parquet and git@example.org:ann/study.git",
    "POST /v1/chat/completions",
    "results/mine/ledger.jsonl, ./data/bars.csv and ../other/params.yaml",
    "America/New_York and BTC/USDT:USDT",
    "about ~5/day, or ~/day",
    r"$f:\mathbb{R} \to \frac{a}{b}$ \\ \alpha",
    "</td></tr> and <br/>",
    "none",
]
PATHS = [
    "/home/ann/study",
    "/root",
    "/srv/recorder/prices.csv",
    "/quantnas/ann/prices",
    "/data2/ann",
    "/volume/ann/close.csv",
    "/home/ann lee/my data/prices 2020 (1).csv",
    "/Users/ann/Library/Application Support/aqua-kit",
    "/Users/ann/Research and Data/Reversal Study",
    "/Users/o'brien/R&D/my [bars].csv",
    "/home/zoë/données/bars.csv.gz",
    "/home/张伟/数据/bars.csv",
    "/private/var/folders/k1/x_9/T/ipykernel_71/2841.py",
    "/opt/conda/lib/python3.12/site-packages/pandas/core/frame.py",
    r"/home/ann/my\ data/bars.csv",
    "/home/ann/2020-01-01T09:30/run#3/{name}/a,b/bars.csv",
    "/mnt/vendor/*/daily-*.csv",
    "~/vendor/bars.csv",
    "~ann/vendor",
    r"~\AppData\Local\Temp\ipykernel_71\2841.py",
    "../../home/ann/study",
    r"C:\Users\ann\new\table.csv",
    r"C:\Users\Ann J. Lee\OneDrive - Acme, Inc\data for tests\bars.csv",
    r"C:\Program Files (x86)\Python312\python.exe",
    r"C:\Users\Ann Lee",
    r"c:\users\ann",
    "D:/vendor/my data/bars.csv",
    r"\\nas\quant\ann\bars.csv",
    r"\\?\C:\Users\ann\bars.csv",
    "file:///home/ann/my%20data/bars.csv",
    "file:///C:/Users/ann/bars.csv",
    "%2Fhome%2Fann%2Fbars.csv",
]
SETTINGS = [
    "{}",
    "I read {}. Then close /volume/adv20 held.",
    "It is in {} and earns 5%/day/stock",
    "({}), then",
    "first line\n{}\nnext line",
    'File "{}", line 3, in <module>',
    "{}:12: UserWarning: long/short",
    "No such file or directory: '{}'",
    "source={}, lag=1d",
    "数据在“{}”。",
]
FORMS = {
    "plain": str,
    "JSON": json.dumps,
    "JSON in UTF-8": lambda text: json.dumps(text, ensure_ascii=False),
}


def shown(redact, text):
    """What a reader sees of a text, in a page, in an attribute and in a chart. The three must agree."""
    page = redact(f'<p title="{escape(text)}">{escape(text)}</p>{chart({"title": text})}')
    soup = BeautifulSoup(page, "html.parser")
    assert soup.p.get_text() == soup.p["title"] == json.loads(soup.div["data-spec"])["title"]
    return soup.p.get_text()


@pytest.mark.parametrize("text", ORDINARY)
def test_what_is_no_path_is_left(text):
    for form in FORMS.values():
        assert shown(ELSEWHERE, form(text)) == form(text)


@pytest.mark.parametrize("text", ["close /volume/adv20", "https://example.org/usr/local/a", "x /volumes"])
def test_a_known_folder_blanks_no_formula_or_address(text):
    assert shown(HERE, text) == text


@pytest.mark.parametrize("path", PATHS)
def test_a_path_of_any_machine_is_blanked_whole_and_the_text_around_it_stays(path):
    for setting in SETTINGS:
        for form in FORMS.values():
            assert shown(ELSEWHERE, form(setting.format(path))) == form(setting.format("[path]"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/ann/my study\nis done", "[path]\nis done"),
        ("PosixPath('/home/ann/my study')", "PosixPath('[path]')"),
        ('File "/home/ann/work for acme/a.py"', 'File "[path]"'),
        ("/tmp/run is missing", "[path] is missing"),
        ("Copy /tmp/run to results/mine/ledger.jsonl", "Copy [path] to results/mine/ledger.jsonl"),
        ("cannot open /quantnas/ann", "cannot open [path]"),
        ("using /tmp/run gives close/volume", "using [path] gives close/volume"),
        ("from /tmp/run. Next see a/b", "from [path]. Next see a/b"),
        ("**/home/ann/bars.csv** and _/srv/a.csv_", "**[path]** and _[path]_"),
        ("cc -I/usr/include/ann", "cc -I[path]"),
        ("/home/ann/bin/python -m dvc status", "[path] -m dvc status"),
        ("PATH=/usr/bin:/home/ann/bin", "PATH=[path]:[path]"),
        ("ann@host:/home/ann/store", "ann@host:[path]"),
        ("sqlite:////home/ann/bars.db", "sqlite:[path]"),
        ("数据在/home/ann/bars.csv。", "数据在[path]。"),
        (r'{"source": "\/home\/ann\/bars.csv"}', '{"source": "[path]"}'),
        ("&#x27;/home/ann/R&amp;D/bars.csv&#x27;", "&#x27;[path]&#x27;"),
    ],
)
def test_where_a_path_starts_and_ends(text, expected):
    assert shown(ELSEWHERE, text) == expected


def test_this_machine_s_folders_are_blanked_whatever_their_names():
    assert shown(HERE, "kept /pool/ann's work, to do/notes now") == "kept [path] now"
    assert shown(HERE, "http://localhost/open?at=%2Fusr%2Flocal%2Fa") == "http://localhost/open?at=[path]"
    assert shown(HERE, "run in /old/ann's work, to do before") == "run in [path] before"
    assert shown(HERE, "see/usr/local/a, and /usr/local.old/ann.") == "see[path], and [path]."
    windows = Redactor([], [PureWindowsPath(r"E:\ann's work, to do")])
    for folder in (r"E:\ann's work, to do\a", r"E:\\ann's work, to do\\a", "E:/ann's work, to do/a"):
        assert shown(windows, f"kept {folder} now") == "kept [path] now"


def test_a_key_is_blanked_however_it_is_escaped():
    key = "pass\"word<&>'é\\1"
    for form in FORMS.values():
        assert shown(Redactor([key], []), form(f"It is {key}.")) == form("It is [key].")
    assert html.unescape(HERE(f"<b>{KEY}</b>")) == "<b>[key]</b>"


@pytest.mark.parametrize(
    ("bundle", "expected"),
    [
        ({"text/plain": "File \x1b[0;32m/home/ann/a.py:3\x1b[0m"}, "File [path]:3"),
        ({"text/markdown": r"In /home/ann/__secret__/a.py and C:\Users\_ann_\a.py"}, "In [path] and [path]"),
        ({"text/html": "<code>close</code>/volume/adv20 in &#47;home&#47;ann"}, "close/volume/adv20 in [path]"),
    ],
)
def test_colours_and_markup_hide_no_path(bundle, expected):
    page = ELSEWHERE(str(Outputs(ELSEWHERE).html(bundle)))
    assert BeautifulSoup(page, "html.parser").get_text().strip() == expected


def test_the_libraries_formulas_stay_whole_however_their_slashes_are_spaced():
    draw = random.Random(0)
    for formula in (text for name in LIBRARIES for text in library(name).formulas.values()):
        first, *others = formula.split("/")
        text = first + "".join(draw.choice(["/", " /"]) + it.lstrip() for it in others)
        assert ELSEWHERE.text(text) == text
