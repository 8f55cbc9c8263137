name: flow
upstream: [{workflow: intake, actions: [sort]}]
actions:
  - name: label
    dependencies: [sort]
    prompt: Label it.
    schema: {v: string!}
    context_scope: {observe: [sort.v]}
    expect:
      expectations: [{type: llm_judge, field: v, params: {rule: Be kind.}}]
  - name: repaired
    dependencies: [sort]
    prompt: "Repair {{ source.text }}"
    schema: {v: string!}
  - name: research
    kind: agent
    dependencies: [sort]
    prompt: "Research {{ source.text }}"
    schema: {v: string!}
  - name: sign_off
    kind: hitl
    dependencies: [label]
    hitl: {instructions: Look closely.}
    context_scope: {observe: [label.v]}
  - name: shelve
    dependencies: [sort]
    run_mode: batch
    prompt: "Shelve {{ source.text }}"
    schema: {v: string!}
