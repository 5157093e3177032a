import json

import cv2
import numpy as np

from satbrief.replay.drawing import draw_tile
from tests.running import running_daemon, satbrief, until


def test_a_tile_in_the_inbox_shows_in_status_and_metrics(tmp_path):
    with running_daemon(tmp_path) as daemon:
        cv2.imwrite(str(daemon.inbox / "tile.jpg"), draw_tile(np.random.default_rng(0))[0])
        until(lambda: daemon.status()["tiles"]["processed"])
        status = json.loads(satbrief("ctl", "--state", daemon.state, "status", "--json").stdout)
        assert status["tiles"] == {"captured": 1, "queued": 0, "processed": 1, "rejected": 0, "shed": 0}
        assert 'satbrief_tiles_finished_total{outcome="processed"} 1.0' in daemon.metrics()
        assert status["link"] == "simulated"
        assert "satbrief_link_simulated 1.0" in daemon.metrics()
        assert "The link is simulated" in daemon.log
    assert daemon.process.returncode == 0
