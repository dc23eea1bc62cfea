from importlib import import_module

import pytest

from proofs.__main__ import NAMES, PERTURBATION


@pytest.mark.parametrize("name", NAMES)
def test_a_proof_holds_and_fails_on_a_perturbed_claim(name):
    proof = import_module(f"proofs.{name}")
    assert "A symbolic proof" in proof.__doc__ or "A numerical check" in proof.__doc__
    assert proof.holds()
    assert not proof.holds(PERTURBATION)
