"""Which capabilities a client allows is its own setting, but none allows one that Linux lacks."""

from collections.abc import Iterator

from meshplan_server.base.spelling import Guesses, did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.schema.paths import Steps
from meshplan_server.task_start.drivers.subject import Problems, Settings, Subject, listed

_OF_LINUX = """
    all audit_control audit_read audit_write block_suspend bpf checkpoint_restore chown dac_override
    dac_read_search fowner fsetid ipc_lock ipc_owner kill lease linux_immutable mac_admin
    mac_override mknod net_admin net_bind_service net_broadcast net_raw perfmon setfcap setgid
    setpcap setuid sys_admin sys_boot sys_chroot sys_module sys_nice sys_pacct sys_ptrace sys_rawio
    sys_resource sys_time sys_tty_config syslog wake_alarm
""".split()  # noqa: SIM905 (a list would take a line for each)


def added(subject: Subject, settings: Settings) -> Problems:
    for at, cause, fix in _unknown(subject, settings, "cap_add"):
        yield subject.refusal(at, cause, fix)


def dropped(subject: Subject, settings: Settings) -> Problems:
    """Beside "all", the docker driver passes no other name on."""
    names = (subject.text(setting) for setting in listed(settings, "cap_drop"))
    if not any(name is None or _normal(name) == "all" for name in names):
        for at, cause, fix in _unknown(subject, settings, "cap_drop"):
            yield subject.engine_refusal(at, cause, fix)


def _unknown(subject: Subject, settings: Settings, key: str) -> Iterator[tuple[Steps, str, str]]:
    guesses = Guesses()
    for at, written in subject.texts(settings, key):
        if (name := _normal(written)) and name not in _OF_LINUX:
            fix = guesses.allow(name) and did_you_mean(name, _OF_LINUX)
            cause = f"Linux has no capability {quote(written)}"
            yield at, cause, fix or "name a capability that capabilities(7) lists"


def _normal(name: str) -> str:
    return name.strip().lower().removeprefix("cap_")
