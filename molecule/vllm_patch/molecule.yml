---
scenario: {}
