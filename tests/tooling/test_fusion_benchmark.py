import rushlight
from rushlight._bench import fusion


def test_each_chain_has_eight_operators_and_fuses():
    names = {"lib": rushlight, "rows": 8, "compiles": True}
    exec(fusion.SETUP, names)
    for name, expression in fusion.CHAINS.items():
        compiled = eval(f"prepare(lambda: {expression})", names)
        assert rushlight.equal(compiled(), eval(expression, names)), name
        (graph,) = rushlight.compiler.graphs(compiled)
        assert (len(graph.operators(optimized=False)), graph.operators()) == (8, ["_fused"]), name


def test_the_report_marks_the_chains(monkeypatch):
    monkeypatch.setattr(fusion, "ROWS", 8)
    report = fusion.measure(1, 1, "")
    assert [row.name for row in report.rows if row.bars] == list(fusion.CHAINS)
    assert all(set(row.relative_speeds()) == {fusion.EAGER} for row in report.rows)
