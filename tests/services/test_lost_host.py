"""A host that vanishes before Ray knows. `test_fleet_size.py` counts the waits that it costs."""

import pytest
from hosts import in_namespaces


@pytest.mark.long
def test_a_run_stops_in_order_just_after_its_actors_host_is_cut_off(tmp_path):
    arguments = ["two_hosts.sh", tmp_path, "far_hosts.py", "lost_host"]
    print(in_namespaces(*arguments, env={"ONE_WAY_DELAY_MS": "1"}))
