"""Jobs with a value planted in them. `@@` stands for the value."""

import json

from google.protobuf import json_format

from meshplan.v1.input_pb2 import Masking
from meshplan.v1.report_pb2 import RENDER_FORMAT_TEXT, RenderOptions
from meshplan_server.schema import JOB, Kind, values
from tests.support import plan

FRAME = """%s
job "shop" {
group "web" {
network {
mode = "bridge"
port "http" { to = 8080 }
}
task "app" {
driver = "docker"
config {
%s
}
%s
}
}
}
"""
IMAGE = 'image = "app:1"\n'
CLOSED = Masking(all_env_and_templates=True)
TEXTS = (Kind.STRING, Kind.STRING_LIST, Kind.FREE_FORM)


def job(task="", config=IMAGE, top=""):
    return FRAME % (top, config, task)


def literal(value):
    return json.dumps(value).replace("${", "$${").replace("%{", "%%{")


def env(name, value="@@"):
    return job(f"env = {{ {literal(name)} = {literal(value)} }}")


def value(text):
    return env("SETTING", text)


def template(data, destination="local/conf", more=""):
    return job(f'template {{\ndestination = "{destination}"\ndata = {literal(data)}\n{more}\n}}')


def args(*words, command=""):
    program = f'command = "{command}"\n' if command else ""
    return job(config=f"{IMAGE}{program}args = {literal(words)}")


def tag(text):
    return job(f'service {{\nname = "s"\nport = "http"\ntags = [{literal(text)}]\n}}')


def planned(old, new, **fields):
    return plan(old, new, render=RenderOptions(format=RENDER_FORMAT_TEXT), **fields)


def everything(reply):
    return json_format.MessageToJson(reply)


def text_paths(block=JOB, above=()):
    for field in block.by_name.values():
        if field.kind is Kind.BLOCK:
            yield from text_paths(field.block, (*above, field))
        elif field.kind in TEXTS:
            yield (*above, field)


def plant(here, path, text):
    """Puts a text into a job, with any block that it lacks on the way."""
    for field in path[:-1]:
        here = getattr(here, field.name)
        if field.is_list:
            here = here[0] if here else here.add()
        elif field.is_map:
            here = here["k"]
    field = path[-1]
    held = getattr(here, field.name)
    if field.kind is Kind.FREE_FORM:
        values.store(held["k"], text)
    elif field.kind is Kind.STRING_LIST:
        held["k"].values.append(text)
    elif field.is_map:
        held["k"] = text
    elif field.is_list:
        held.append(text)
    else:
        setattr(here, field.name, text)
