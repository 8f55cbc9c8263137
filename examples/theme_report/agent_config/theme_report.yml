# find ──▶ tag (one record for each theme) ──▶ summary (one for each theme) ──▶ report (one)
name: theme_report
description: Finds the themes of customers' messages, sums up each theme, and writes one report.

defaults:
  # For a hosted model, change these two lines and set OPENAI_API_KEY.
  model_vendor: embedded # openai
  model_name: HuggingFaceTB/SmolLM2-360M-Instruct # gpt-6-luna
  data_source: {key: id}

actions:
  - name: find
    intent: Name what a message is about
    prompt: |
      A customer of a bike shop wrote: "{{ source.text }}"
      What is the message about? Answer with one word for each theme.
    schema:
      type: object
      properties:
        themes:
          type: array
          items: {type: string, pattern: "^(price|delivery|repair)$"}
          minItems: 1
          maxItems: 2
      required: [themes]

  - {unnest: tag, of: find.themes}

  # A model may name a theme twice for one message.
  - {dedupe: unique, on: [source.id, tag.value]}

  - name: summary
    intent: Sum up one theme, however many messages it has
    dependencies: [unique]
    group_by: [tag.value]
    fold: {max_tokens: 1000}
    prompt: "In one sentence, what do these {{ group.count }} messages say about {{ group.key }}?"
    schema:
      type: object
      properties: {sentence: {type: string, maxLength: 200}}
      required: [sentence]
    context_scope: {observe: [source.text]}

  - name: report
    intent: Put the themes into one report, the largest first
    group_by: all
    order_by: [group.count desc]
    prompt: Write a short report for the shop's owner on these findings.
    schema:
      type: object
      properties: {text: {type: string, maxLength: 400}}
      required: [text]
    context_scope: {observe: [group.key, group.count, summary.sentence]}
