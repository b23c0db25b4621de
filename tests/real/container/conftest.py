import pytest

from tests.lab.docker_lab import REPOSITORY, DockerLab
from tests.real.container.deployed import Deployed, documented


@pytest.fixture(scope="module")
def lab():
    with DockerLab() as lab:
        yield lab


@pytest.fixture(scope="module")
def deployed(lab, tmp_path_factory):
    """The job file is run as it is. The last command returns when the deployment has succeeded."""
    deployed = Deployed(lab, tmp_path_factory.mktemp("operator"))
    (deployed.folder / "deploy").symlink_to(REPOSITORY / "deploy")
    done = deployed.run(documented("nomad acl policy apply"))
    assert "warning" not in (done.stdout + done.stderr).lower()
    return deployed
