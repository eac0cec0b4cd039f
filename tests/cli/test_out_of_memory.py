from types import SimpleNamespace

from fixjax.cli import run_command


def test_a_device_that_is_out_of_memory_gives_one_line(capsys):
    def run(*_):
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes.")

    assert run_command(SimpleNamespace(define=lambda _: None, run=run), []) == 1
    assert capsys.readouterr().err.startswith("fixjax: out of memory")
