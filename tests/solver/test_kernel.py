from fleetfit.solver import kernel


def test_a_compiled_kernel_was_built_with_its_types():
    """Cython builds without a `.pxd` that it cannot find, and is then as slow as Python."""
    assert hasattr(kernel.Bins, "admits") != kernel.COMPILED
