"""Which capabilities a client allows is its own setting, but none allows one that Linux lacks."""

from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.task_start.drivers.subject import Problems, Settings, Subject, listed

_OF_LINUX = """
    all audit_control audit_read audit_write block_suspend bpf checkpoint_restore chown dac_override
    dac_read_search fowner fsetid ipc_lock ipc_owner kill lease linux_immutable mac_admin
    mac_override mknod net_admin net_bind_service net_broadcast net_raw perfmon setfcap setgid
    setpcap setuid sys_admin sys_boot sys_chroot sys_module sys_nice sys_pacct sys_ptrace sys_rawio
    sys_resource sys_time sys_tty_config syslog wake_alarm
""".split()  # noqa: SIM905 (a list would take a line for each)


def added(subject: Subject, settings: Settings) -> Problems:
    for setting in listed(settings, "cap_add"):
        written = subject.text(setting) or ""
        name = written.strip().lower().removeprefix("cap_")
        if name and name not in _OF_LINUX:
            fix = did_you_mean(name, _OF_LINUX) or "name a capability that capabilities(7) lists"
            yield subject.refusal(setting.at, f"Linux has no capability {quote(written)}", fix)
