branch: wording
description: Writes an alert, then checks it
inputs:
  last: the check of the round before
outputs: [check]

actions:
  - name: write
    intent: Word the notice as an alert, or fix the last try
    prompt: $alerts.Write
    schema:
      fields:
        - {id: text, type: string, maxLength: 200, required: true}
    context_scope:
      observe: [source.notice]
      passthrough: [last.text, last.problem]

  # Code counts characters better than a model does, and for nothing.
  - name: check
    intent: Hold the alert to the rules
    kind: tool
    impl: check_alert
    dependencies: [write]
    schema:
      fields:
        - {id: verdict, type: string, enum: [ready, rejected], required: true}
        - {id: text, type: string, required: true}
        - {id: problem, type: string}
    context_scope:
      observe: [write.text, source.line]
