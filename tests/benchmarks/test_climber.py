from benchmarks.climber import climbed


def test_climbing_on_valid_fills_the_pool_with_noise_and_gets_no_claim():
    result = climbed("plain", seed=0)
    assert result["factors"] and result["valid_ic"] > 0.04 > abs(result["holdout_ic"]) and not result["claim"]
