import pytest

pytest.register_assert_rewrite("tests.virtual.lab")
