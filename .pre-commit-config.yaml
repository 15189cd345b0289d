# The hooks use the tools in .venv, whose versions pyproject.toml pins. Enable: make pre-commit
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: clang-format
        name: clang-format
        entry: .venv/bin/clang-format -i
        language: system
        types_or: [c, c++, cuda]
