#               ┌─▶ find_topic ───┐
# find_mood ────┤                 ├──▶ draft_reply
#               └─▶ find_problem ─┘
name: my_workflow
description: Sorts customer reviews and drafts a reply to each.

defaults:
  # For a hosted model, change these two lines and set OPENAI_API_KEY.
  model_vendor: embedded # openai
  model_name: HuggingFaceTB/SmolLM2-360M-Instruct # gpt-6-luna

actions:
  - name: find_mood
    intent: Tell happy customers from unhappy ones
    prompt: Is this customer review positive or negative?
    schema: review_mood
    context_scope:
      observe: [source.text]
      passthrough: [source.id]

  - name: find_topic
    intent: Choose the team that the review is for
    dependencies: [find_mood]
    prompt: $reviews.Topic
    schema: review_topic
    context_scope:
      observe: [source.text]

  - name: find_problem
    intent: Name what went wrong
    dependencies: [find_mood]
    # A happy customer costs no call here, and still gets a reply.
    guard: {condition: 'find_mood.sentiment == "negative"', on_false: skip}
    prompt: $reviews.Problem
    schema: review_problem
    context_scope:
      observe: [source.text]

  - name: draft_reply
    intent: Apologise or say thank you
    dependencies: [find_topic, find_problem]
    prompt: $reviews.Reply
    schema: review_reply
    context_scope:
      observe: [source.product, find_topic.topic, find_problem.*]
