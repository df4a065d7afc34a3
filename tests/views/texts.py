"""Text that must not run, text that must not be published, and the text of the explorer's widgets."""

from bs4 import BeautifulSoup
from ipywidgets import HTML

MARKUP = """</script>'"><script>window.ran=1</script><img src="http://images.invalid/b.png" onerror="window.ran=1">"""
KEY = "sk-not-a-real-key"
QUOTIENTS = "close /volume/adv20 earns 5%/day/stock"
PATHS = ("/srv/recorder/prices.csv", r"C:\Users\recorder\prices.csv", "/opt/recorder/model.gguf")


def visit(explorer, title):
    explorer.tabs.selected_index = explorer.tabs.titles.index(title)
    return explorer.tabs.children[explorer.tabs.selected_index]


def tab(explorer, title):
    """Its last part, which is the main one."""
    page = visit(explorer, title)
    assert not page.status.value
    return page.parts[-1]


def said(explorer, title):
    """A tab's notes: on staleness, on what it shows, and on any failure."""
    return " ".join(text(it) for it in visit(explorer, title).children if isinstance(it, HTML)).strip()


def listed(listing):
    """The texts of a table's rows, by key."""
    rows = listing.content.values["rows"]
    return {key: [it if isinstance(it, str) else it[1] for it in cells] for key, cells in rows}


def text(widget):
    return " ".join(BeautifulSoup(widget.value, "html.parser").get_text().split())
