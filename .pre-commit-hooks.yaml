# With -I, Python imports nothing from the repository, whatever PYTHONPATH says.
- id: meshplan
  name: meshplan
  description: Says what Nomad will do with the jobs that this commit changes.
  entry: python -I -m meshplan_cli plan --against HEAD --staged
  language: python
  pass_filenames: false
  always_run: true
- id: meshplan-validate
  name: meshplan validate
  description: Checks that Nomad accepts each staged job, and that its tasks can start.
  entry: python -I -m meshplan_cli validate --only-jobs --fail-on error
  language: python
  # A file whose name starts with a dash would be taken for a flag.
  files: ^(?!-).*\.nomad(\.hcl|\.json)?$
