# write ──▶ unique ──▶ judge ──▶ final, which stops the work above it at three good questions
name: quiz_set
description: Writes quiz questions from a list of facts, and stops when it has enough good ones.

defaults:
  # For a hosted model, change these two lines and set OPENAI_API_KEY.
  model_vendor: embedded # openai
  model_name: HuggingFaceTB/SmolLM2-360M-Instruct # gpt-6-luna

actions:
  - name: write
    intent: Turn a fact into a question and its answer
    prompt: |
      Fact: {{ source.fact }}
      Write a quiz question about this fact, and its answer.
    schema:
      type: object
      properties:
        question: {type: string, maxLength: 120}
        answer: {type: string, maxLength: 80}
      required: [question, answer]

  - {dedupe: unique, on: [write.question], ignore: [case, spaces, punctuation]}

  - name: judge
    intent: Check the answer against the fact
    dependencies: [unique]
    prompt: |
      Fact: {{ source.fact }}
      Question: {{ write.question }}
      Answer: {{ write.answer }}
      Does the fact show that the answer is correct?
    schema: {correct: boolean!}

  - {take: final, of: judge, count: 3, where: judge.correct}
