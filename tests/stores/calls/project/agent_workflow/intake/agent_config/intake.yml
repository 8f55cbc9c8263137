name: intake
actions:
  - {name: sort, prompt: "Sort {{ source.text }}", schema: {v: string!}}
