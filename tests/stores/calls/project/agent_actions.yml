# The stores beside this project were made from it, so it must not change.
# A call's key holds its endpoint. The tests stand in for this one as an HTTP proxy.
default_agent_config:
  model_vendor: openai
  model_name: test-model
  base_url: http://models.localhost:1/v1
