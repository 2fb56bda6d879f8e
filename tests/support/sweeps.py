"""pytest.mark.parametrize for the methods of a unittest class, which that does not serve."""

import functools


class for_each:
    """Makes a test of each value, so that xdist can spread them. A dict's keys name its values.

    Put it above the method's other decorators.
    """

    def __init__(self, values):
        self.values = values if isinstance(values, dict) else {value: value for value in values}

    def __call__(self, method):
        self.method = method
        return self

    def __set_name__(self, owner, name):
        delattr(owner, name)
        for label, value in self.values.items():
            setattr(owner, f"{name}[{label}]", self.bound_to(value))

    def bound_to(self, value):
        @functools.wraps(self.method)
        def test(case):
            self.method(case, value)

        del test.__wrapped__  # or pytest takes the value's parameter for a fixture
        return test


def in_batches(seeds, size):
    """For for_each, where one seed is too little work for a test of its own."""
    seeds = list(seeds)
    batches = (seeds[at : at + size] for at in range(0, len(seeds), size))
    return {f"{batch[0]}-{batch[-1]}": batch for batch in batches}
