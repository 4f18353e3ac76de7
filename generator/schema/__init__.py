"""YAML parsing, and the rules from which both validation and the JSON Schema for editors are derived."""
