"""Check what readers read, the executed notebooks and the site, by drawing it again from recomputed results.

The notebooks that aqua-kit ships say which views to call. A study's own copies are only read as text.
"""

import ast
import html
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any

from aqua_kit.errors import IntegrityError
from aqua_kit.evidence import publish
from aqua_kit.evidence.differences import ROUNDED, Difference, in_charts, in_texts, numbers_in
from aqua_kit.evidence.tables import Tables
from aqua_kit.findings import ReportMetrics
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.graph import executed_notebook, notebook
from aqua_kit.stages.stage import Stage
from aqua_kit.storage import file_digest
from aqua_kit.views.display import VEGA_LITE, Table, frame, pictures

_INJECTED = '# Parameters\nfolder = "."\n'
_PICTURES = ("image/svg+xml", "image/png")
_CHART = re.compile(r"""<div class="chart" data-spec='([^']*)'>""")
_REDRAW = "If another version of aqua-kit drew it, `dvc repro` draws it again."
_PUBLISH = "It was edited, or is of earlier results. Move it away, and run `aqua-kit publish`."


@dataclass
class Notebooks:
    """What is left to say of the notebooks that have passed."""

    study: at.StudyFolder
    exact: bool
    outputs: int = 0
    own_cells: dict[str, list[int]] = field(default_factory=dict)
    """By file, the numbers of the cells that its owner wrote or edited."""
    refitted_cells: dict[str, list[int]] = field(default_factory=dict)
    """Those that differ, in a stage whose refits do."""
    _drawn: dict[str, dict[str, bool]] = field(default_factory=lambda: {kind: {} for kind in _PICTURES})

    def check(self, stage: str, result: object, refitted: bool) -> None:
        """`result` is what the stage's function should have returned."""
        file, source = executed_notebook(stage), self.study / notebook(stage)
        shipped = publish.read_notebook(at.shipped("notebooks") / source.name).cells
        outputs = _outputs(shipped, _Recomputed(self.study, result))
        known = {_text(cell) for cell in shipped} | {("code", _INJECTED)}
        own = {_text(cell) for cell in publish.read_notebook(source).cells} if source.exists() else set()
        cells = publish.read_notebook(self.study / file).cells
        for number, cell in enumerate(cells, 1):
            place = f"{file}, cell {number}"
            if _text(cell) in known and not cell.get("attachments"):
                try:
                    self._compare(cell.get("outputs", []), outputs.get(cell.source, []), place)
                except IntegrityError:
                    if not refitted:
                        raise
                    self.refitted_cells.setdefault(file, []).append(number)
            elif _text(cell) in own:
                self.own_cells.setdefault(file, []).append(number)
            else:
                raise IntegrityError(f"{place} is not in {notebook(stage)}, so no run of that made it. {_REDRAW}")
        if own - {_text(cell) for cell in cells}:
            raise IntegrityError(f"{file} lacks a cell of {notebook(stage)}. Run `dvc repro`.")
        if known - {_text(cell) for cell in cells}:
            self.own_cells.setdefault(file, [])

    def pictures_agree(self) -> bool:
        """Other fonts or another renderer change every picture. A difference in only some of them is an edit."""
        for kind, places in self._drawn.items():
            if any(places.values()) and not all(places.values()):
                place = next(place for place, same in places.items() if not same)
                raise IntegrityError(f"{place}: its {kind} is not a picture of its chart. {_REDRAW}")
        return all(same for places in self._drawn.values() for same in places.values())

    def _compare(self, outputs: list[Any], bundles: list[dict[str, Any]], place: str) -> None:
        if [set(output.get("data", ())) for output in outputs] != [set(bundle) for bundle in bundles]:
            raise IntegrityError(f"{place} has other outputs than its code gives. {_REDRAW}")
        for stored, fresh in zip((output["data"] for output in outputs), bundles, strict=True):
            for kind in sorted(fresh.keys() - {*_PICTURES}):
                compare = in_charts if kind == VEGA_LITE else in_texts
                _refuse(compare(stored[kind], json.loads(json.dumps(fresh[kind])), self.exact), place, _REDRAW)
            if fresh.keys() >= {*_PICTURES}:
                # The stored chart has passed, but its last digits may move a pixel.
                drawn = fresh if stored[VEGA_LITE] == fresh[VEGA_LITE] else pictures(stored[VEGA_LITE])
                for kind in _PICTURES:
                    self._drawn[kind][place] = _unnumbered(stored[kind]) == _unnumbered(drawn[kind])
            self.outputs += 1


def _text(cell: Any) -> tuple[str, str]:
    return cell.cell_type, cell.source


def _unnumbered(picture: str) -> str:
    """Vega numbers its gradients and clips through a whole process."""
    return re.sub(r"(gradient_|clip)\d+", r"\1", picture).strip()


class _Recomputed(Tables):
    """Stands in for the `Study` of a notebook. Its tables are of stored files, which have passed their own checks."""

    def __init__(self, study: at.StudyFolder, result: object):
        super().__init__(study.folder)
        self._result = result

    def execute(self, stage: str) -> Stage:
        return Stage(stage, self._result)


def _outputs(shipped: list[Any], study: _Recomputed) -> dict[str, list[dict[str, Any]]]:
    """What each shipped code cell shows, by its source."""
    names: dict[str, Any] = {}
    outputs: dict[str, list[dict[str, Any]]] = {}
    for source in (cell.source for cell in shipped if cell.cell_type == "code"):
        outputs[source] = []
        for step in ast.parse(source).body:
            match step:
                case ast.Import([ast.alias("aqua_kit", "aq")]):
                    names["aq"] = SimpleNamespace(open_study=lambda folder: study)
                case ast.Assign([ast.Name(name)], value):
                    names[name] = _value(value, names)
                case ast.Expr(value):
                    shown = _value(value, names)
                    outputs[source] = [(frame(shown) if isinstance(shown, Table) else shown).bundle]
                case _:
                    raise NotImplementedError(f"A shipped notebook only shows views and tables: {ast.unparse(step)}")
    return outputs


def _value(node: ast.expr, names: dict[str, Any]) -> Any:
    match node:
        case ast.Name(name):
            return names[name]
        case ast.Attribute(owner, name):
            return getattr(_value(owner, names), name)
        case ast.Subscript(owner, key):
            return _value(owner, names)[_value(key, names)]
        case ast.Call(view, arguments, keywords):
            options = {str(it.arg): _value(it.value, names) for it in keywords}
            return _value(view, names)(*(_value(it, names) for it in arguments), **options)
    return ast.literal_eval(node)


def check_site(study: at.StudyFolder, manifest: publish.Manifest, exact: bool) -> int:
    """Returns how many files it has."""
    folder, names = study / at.SITE, set()
    for name, fresh in publish.files(study, manifest.commit, manifest.versions):
        place, stored = f"{at.SITE}/{name}", (folder / name).read_bytes() if (folder / name).is_file() else None
        if stored is None or (stored != fresh and not name.endswith(".html")):
            raise IntegrityError(f"{place} is missing, or is not what `publish` writes. {_PUBLISH}")
        if stored != fresh:
            _refuse(_in_pages(stored.decode(errors="replace"), fresh.decode(), exact), place, _PUBLISH)
        if manifest.sha256.get(name) != file_digest(folder / name):
            raise IntegrityError(f"{place} is not the file that {publish.MANIFEST} names. {_PUBLISH}")
        names.add(name)
    # A host's own files, such as CNAME, show a reader nothing.
    pages = (path.relative_to(folder).as_posix() for path in folder.rglob("*.htm*"))
    if foreign := sorted({*pages, *manifest.sha256} - names):
        raise IntegrityError(f"{at.SITE}/{foreign[0]} is not a file that `publish` writes. {_PUBLISH}")
    if manifest.report != publish.shown_report(study):
        raise IntegrityError(f"{at.SITE}/{publish.MANIFEST} holds another verdict than the report. {_PUBLISH}")
    return len(names)


def _in_pages(stored: str, fresh: str, exact: bool) -> Iterator[Difference]:
    yield from in_texts(_CHART.sub("<chart>", stored), _CHART.sub("<chart>", fresh), exact)
    for one, other in zip_longest(_CHART.findall(stored), _CHART.findall(fresh), fillvalue="null"):
        try:
            yield from in_charts(json.loads(html.unescape(one)), json.loads(html.unescape(other)), exact)
        except ValueError:
            yield Difference(("chart",), one, other)


def check_earlier_report(study: at.StudyFolder, metrics: ReportMetrics) -> None:
    """Format 1's views are gone. But its report opened with two outputs, whose figures were those of metrics.json."""
    file = executed_notebook("report")
    figures = [scale * value for _, value in numbers_in(metrics.model_dump(mode="json")) for scale in (1, 100)]
    shipped = ("verdict.summary(metrics)", "verdict.figures(metrics, seal)")
    for number, cell in enumerate(publish.read_notebook(study / file).cells, 1):
        outputs: list[Mapping[str, Any]] = cell.get("outputs", []) if cell.source.endswith(shipped) else []
        text = " ".join(str(form) for output in outputs for form in output.get("data", {}).values())
        for shown in ROUNDED.findall(re.sub(r"p (<|&lt;) 0\.001", "", text)):
            half = 0.51 * 10 ** -len(shown.partition(".")[2])
            if not any(abs(float(shown) - figure) <= half for figure in figures):
                raise IntegrityError(f"{file}, cell {number} shows {shown}, which {at.REPORT_METRICS} does not have.")


def _refuse(differences: Iterator[Difference], place: str, remedy: str) -> None:
    for difference in differences:
        raise IntegrityError(f"{place}: {difference}. {remedy}")
