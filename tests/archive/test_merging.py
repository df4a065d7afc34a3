from aqua_kit.study.merging import merge_yaml

EARLIER = """\
book:
  side: null  # Old words
  gone: 1     # Removed since

llm:
  calls: 2    # Calls
"""
CURRENT = """\
book:
  side: null  # New words
  top: 5      # Top
  drop: 1     # Drop

trade:
  lot: 1      # Lot

live:
  lag: 0      # Lag

llm:
  calls: 2    # Calls
"""


def test_new_keys_and_blocks_take_their_places_and_a_comment_stays_above_its_key():
    def own(text):
        return text.replace("llm:", "# Mine.\nllm:").replace("2    # Calls", "9    # Mine too")

    earlier = EARLIER.replace("  gone: 1     # Removed since\n", "")
    assert merge_yaml(own(earlier), earlier, CURRENT) == own(CURRENT)


def test_a_block_gains_the_release_s_comment_unless_the_owner_wrote_one_there():
    earlier, current = "book:\n  side: 1\n", "book:  # Positions\n  side: 1\n"
    assert merge_yaml(earlier, earlier, current) == current
    for own in ("book:  # Mine\n  side: 1\n", "book:\n  # Mine\n  side: 1\n"):
        assert merge_yaml(own, earlier, current) == own


def test_a_key_that_the_release_dropped_is_removed():
    assert "gone" not in merge_yaml(EARLIER, EARLIER, CURRENT)


def test_a_comment_stays_above_the_owner_s_stage_when_a_stage_or_a_path_is_added_before_it():
    earlier, own = "mine:\n  outs:\n  - a\n", "# Mine.\nexport:\n  cmd: run\n"
    for current in (earlier + "trade:\n  outs:\n  - b\n", earlier + "  - b\n"):
        assert merge_yaml(earlier + own, earlier, current) == current + own
