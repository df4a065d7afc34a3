from docs.reference import pages


def test_the_generated_pages_are_current():
    for path, text in pages().items():
        assert path.read_text(encoding="utf-8") == text, "Run `python -m docs.reference`."
