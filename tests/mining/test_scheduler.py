from aqua_kit.agents.factors.scheduler import Scheduler, percentile_reward


def test_rewards_are_mid_rank_percentiles():
    scores = [1, 2, 2, 0]
    assert [percentile_reward(score, scores) for score in scores] == [3.75, 7.5, 7.5, 1.25]


def test_one_pipeline_in_flight_grows_the_known_tree():
    scheduler, scores, parents = Scheduler(), [], []
    for score in [1.0, 2.0, 0.5, 3.0, 1.5, 0.0, 2.5, 1.2, 4.0, 0.8, 2.2, 1.1]:
        parents.append(scheduler.select())
        scores.append(score)
        scheduler.finish(scheduler.dispatch(parents[-1]), percentile_reward(score, scores))
    assert parents == [0, 1, 0, 1, 4, 0, 3, 6, 3, 9, 0, 11]


def test_dispatches_before_any_result_all_go_to_the_root():
    scheduler = Scheduler()
    assert [list(scheduler.lineage(scheduler.dispatch(scheduler.select()))) for _ in range(4)] == [
        [n, 0] for n in (1, 2, 3, 4)
    ]


def test_a_node_with_a_pending_child_waits_but_its_finished_children_do_not():
    scheduler = Scheduler(widening=0.4)
    scheduler.finish(scheduler.dispatch(0), 5)
    scheduler.finish(scheduler.dispatch(1), 5)
    scheduler.dispatch(1)
    assert scheduler.select() == 2
    scheduler.dispatch(2)
    assert scheduler.select() == 0


def test_only_promising_nodes_are_extended_and_their_lineages_deepen():
    scheduler, depths = Scheduler(widening=2), []
    for _ in range(60):
        node = scheduler.dispatch(parent := scheduler.select())
        assert parent == 0 or 1 in scheduler.lineage(parent)
        scheduler.finish(node, 5, promising=1 in scheduler.lineage(node))
        depths.append(len(list(scheduler.lineage(node))) - 1)
    assert max(depths) >= 4


def test_a_lineage_that_only_ever_comes_close_does_not_take_the_budget():
    def spent_on_the_first(admitted):
        scheduler, count = Scheduler(widening=2), 0
        for _ in range(100):
            node = scheduler.dispatch(scheduler.select())
            count += (within := 1 in scheduler.lineage(node))
            scheduler.finish(node, 5, promising=within, admitted=within and admitted)
        return count

    assert spent_on_the_first(admitted=False) == 6 and spent_on_the_first(admitted=True) > 70
