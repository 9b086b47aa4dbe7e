import threading

import pytest
from both import leaf, on_both

import rushlight


@on_both
def test_modes_nest_and_are_restored_after_errors(fw):
    x = leaf(fw, 1)
    with pytest.raises(KeyError), fw.no_grad():
        with fw.enable_grad():
            assert (x * 2).requires_grad
        assert not (x * 2).requires_grad
        raise KeyError
    with fw.inference_mode():
        assert fw.is_inference_mode_enabled() and not (x * 2).requires_grad
        with fw.inference_mode(False):
            assert (x * 2).requires_grad
    assert fw.is_grad_enabled() and not fw.is_inference_mode_enabled()


@on_both
def test_set_grad_enabled_acts_at_once(fw):
    fw.set_grad_enabled(False)
    with fw.set_grad_enabled(True):
        assert fw.is_grad_enabled()
    assert not fw.is_grad_enabled()
    fw.set_grad_enabled(True)
    assert fw.is_grad_enabled()


@on_both
def test_decorators(fw):
    def probe(depth=0):
        """Documented."""
        return fw.is_grad_enabled()

    for decorator in (fw.no_grad, fw.no_grad(), fw.inference_mode, fw.inference_mode()):
        decorated = decorator(probe)
        assert (decorated(depth=1), decorated.__doc__, probe()) == (False, "Documented.", True)
    decorated = fw.set_grad_enabled(False)(probe)
    assert (probe(), decorated(), probe()) == (True, False, True)


@on_both
def test_a_decorated_generator_has_the_mode_only_while_it_runs(fw):
    seen = []

    @fw.no_grad()
    def generate():
        try:
            sent = yield fw.is_grad_enabled()
            try:
                yield sent, fw.is_grad_enabled()
            except KeyError:
                yield "caught", fw.is_grad_enabled()
            return "done"
        finally:
            seen.append(fw.is_grad_enabled())

    finished, closed = generate(), generate()
    assert (next(finished), fw.is_grad_enabled()) == (False, True)
    assert (finished.send(1), finished.throw(KeyError())) == ((1, False), ("caught", False))
    with pytest.raises(StopIteration, match="done"):
        next(finished)
    next(closed)
    closed.close()
    assert seen == [False, False] and fw.is_grad_enabled()


def test_one_mode_object_can_be_nested_and_threads_have_their_own_mode():
    mode, seen = rushlight.no_grad(), []
    with mode, mode:
        thread = threading.Thread(target=lambda: seen.append(rushlight.is_grad_enabled()))
        thread.start()
        thread.join()
    assert seen == [True] and rushlight.is_grad_enabled()
