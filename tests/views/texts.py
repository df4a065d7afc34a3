"""Text that must not run, text that must not be published, and the text of the explorer's widgets."""

from bs4 import BeautifulSoup

MARKUP = """</script>'"><script>window.ran=1</script><img src="http://images.invalid/b.png" onerror="window.ran=1">"""
KEY = "sk-not-a-real-key"
QUOTIENTS = "close /volume/adv20 earns 5%/day/stock"
PATHS = ("/srv/recorder/prices.csv", r"C:\Users\recorder\prices.csv", "/opt/recorder/model.gguf")


def tab(explorer, title):
    explorer.tabs.selected_index = explorer.tabs.titles.index(title)
    return explorer.tabs.children[explorer.tabs.selected_index].children[0]


def text(widget):
    return " ".join(BeautifulSoup(widget.value, "html.parser").get_text().split())
