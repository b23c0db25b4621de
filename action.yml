name: meshplan
description: Says what Nomad will do with the jobs that a pull request changes.
inputs:
  against:
    description: The git revision of the old side. Empty if `arguments` say what to plan.
    default: HEAD^
  arguments:
    description: More arguments for `meshplan plan`, one a line.
    default: ""
  fail-on:
    description: change, replace, warning, error or never. By default as in meshplan.toml.
    default: ""
  strict:
    description: Whether anything that was not checked makes the plan INCOMPLETE, even if meshplan.toml does not say so.
    default: "false"
  working-directory:
    description: Where meshplan runs.
    default: .
  comment:
    description: Whether to keep the plan in a comment on the pull request.
    default: "true"
  comment-key:
    description: Tells this comment from those of other uses in the same pull request.
    default: plan
  sarif:
    description: Whether to upload the findings to code scanning.
    default: "false"
  token:
    description: The token that writes the comment.
    default: ${{ github.token }}
outputs:
  exit-code:
    description: 0 for PASS, 1 for FAIL, or 2 for INCOMPLETE and for bad usage.
    value: ${{ steps.plan.outputs.exit-code }}
runs:
  using: composite
  steps:
    - name: Install
      shell: bash
      run: '"$BASH" "$GITHUB_ACTION_PATH/deploy/action/install"'
    - name: Plan
      id: plan
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        AGAINST: ${{ inputs.against }}
        ARGUMENTS: ${{ inputs.arguments }}
        FAIL_ON: ${{ inputs.fail-on }}
        STRICT: ${{ inputs.strict }}
        WITH_SARIF: ${{ inputs.sarif }}
        WORKING_DIRECTORY: ${{ inputs.working-directory }}
      run: '"$BASH" "$GITHUB_ACTION_PATH/deploy/action/plan"'
    # The plan alone decides the gate, so a report that cannot be delivered fails no commit.
    - name: Comment
      continue-on-error: true
      if: inputs.comment == 'true' && github.event.pull_request.head.repo.full_name == github.repository
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        KEY: ${{ inputs.comment-key }}
        MARKDOWN: ${{ steps.plan.outputs.markdown }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: '"$BASH" "$GITHUB_ACTION_PATH/deploy/action/comment"'
    - name: Mark the lines
      continue-on-error: true
      if: inputs.sarif == 'true'
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.plan.outputs.sarif }}
        category: meshplan-${{ inputs.comment-key }}
    - name: Gate
      shell: bash
      env:
        EXIT_CODE: ${{ steps.plan.outputs.exit-code }}
      run: exit "${EXIT_CODE:-2}"
