# This file marks the project's root, and holds the settings that all its workflows share.
default_agent_config:
  # A small model that runs inside agac and needs no key. The first run downloads it (724 MB).
  # It shows that a workflow works, but do not rely on its judgement.
  model_vendor: embedded
  model_name: HuggingFaceTB/SmolLM2-360M-Instruct

  # For a hosted model, use these two lines instead, and copy .env.example to .env for the key:
  # model_vendor: openai
  # model_name: gpt-6-luna

  # For a server of your own that speaks OpenAI's protocol, also give its address:
  # base_url: http://localhost:8080/v1

  # For made-up answers that fit the schemas, at once and with no download:
  # model_vendor: agac-provider

schema_path: schema
