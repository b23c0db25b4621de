"""Rules about the users that a transparent proxy's redirect passes by."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server.base.text import quote
from meshplan_server.callers.model import Kind
from meshplan_server.callers.text_calls import TextCalls
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.registrations.services import runs_to_completion
from meshplan_server.task_start.group import GroupStart
from meshplan_server.task_start.proxy_users import USUAL_UID, redirect_of, user_of


@rule("task-bypasses-proxy", SEVERITY_WARNING)
def task_bypasses_proxy(group: GroupStart) -> Iterator[Concern]:
    """A task runs as a user whose calls the transparent proxy does not redirect.

    The redirect passes by the proxy's own user, which is `uid` or else the client's default of 101,
    and the users in `exclude_uids`. Such a task's calls stay outside the mesh, so those to virtual
    addresses go nowhere.

    Three kinds of task are reported only if they mention a `.virtual` name, since they may not need
    the mesh: one whose user is in `exclude_uids`, one that runs to completion, and one that gets
    user 101 from the official image of Envoy or nginx. The user of any other image is not known.
    """
    if not (redirect := redirect_of(group)):
        return
    for start in group.tasks:
        if start is redirect.proxy or not (user := user_of(group, start)):
            continue
        is_excluded = user.id in redirect.excluded
        if user.id != redirect.uid and not is_excluded:
            continue
        calls = TextCalls(group.side, "").of_task(start.task, start.at)
        virtual = next((call for call in calls if call.kind is Kind.VIRTUAL), None)
        if not virtual and (is_excluded or user.is_of_the_image or runs_to_completion(start.task)):
            continue
        why, fix = "which is the proxy's", "run the task as another user"
        if user.id != redirect.uid:
            why, fix = "which is in exclude_uids", "take that user out of exclude_uids"
        message = (
            f"task {quote(start.task.name)} runs as {user.in_words}, {why}, so the transparent"
            " proxy does not redirect its calls"
        )
        details = ["its calls stay outside the mesh, and those to virtual addresses go nowhere"]
        if virtual:
            details.append(f"it calls {quote(virtual.name)} that way, in {virtual.where}")
        at = redirect.at if user.id != redirect.uid else user.at
        yield Concern(At(at), message, Fix(fix), details, rests_on=user.at)


@rule("wrong-proxy-uid", SEVERITY_WARNING)
def wrong_proxy_uid(group: GroupStart) -> Iterator[Concern]:
    """Envoy runs as another user than the one that the transparent proxy's redirect passes by.

    `uid` only tells the redirect which user is Envoy. The user that Envoy runs as comes from
    `sidecar_task.user`, or else from its image. If the two differ, Envoy's own connections are
    redirected back to it, and no call leaves the allocation.

    The clients' meta can name another image and another default for `uid`. A plan that has the
    nodes reads both there, and any other takes Nomad's defaults.
    """
    if not ((redirect := redirect_of(group)) and redirect.proxy and redirect.uid is not None):
        return
    user, uid = user_of(group, redirect.proxy), redirect.settings.uid
    if not user or user.id == redirect.uid or user.id in redirect.excluded:
        return
    default = f"user {USUAL_UID}" if redirect.uid == USUAL_UID else "the clients' default user"
    expected = f"user {quote(uid)}" if uid else default
    message = (
        f"Envoy runs as {user.in_words}, but the transparent proxy takes {expected} for it,"
        " so Envoy's own calls are redirected back to it"
    )
    fix = "set the same number in transparent_proxy.uid and sidecar_task.user"
    details = ["uid only tells the redirect which user is Envoy, and does not change that user"]
    at = redirect.at.child("uid") if uid else user.at
    yield Concern(At(at), message, Fix(fix), details, rests_on=user.at)
