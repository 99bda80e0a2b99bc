"""Running Ansible and SSH, and reading what comes back."""
