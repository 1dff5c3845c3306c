from autosched.te.traversal import post_order


def test_a_shared_node_comes_once_and_before_all_its_parents():
    children = {"a": "bc", "b": "d", "c": "de", "f": "ca"}
    assert "".join(post_order("af", lambda node: children.get(node, ""))) == "dbecaf"


def test_a_chain_may_be_deeper_than_pythons_stack():
    assert post_order([5000], lambda n: [n - 1] if n else []) == tuple(range(5001))
