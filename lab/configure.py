"""Points every agent CLI at the mock model: writes their settings in $HOME, and prints KEY=VALUE lines."""

import argparse
import hashlib
import json
import os
from pathlib import Path

Variables = dict[str, str]

KEY = "not-a-real-key-for-the-sheepdog-lab"
# Left to themselves, Claude Code and Gemini CLI retry for minutes before they admit to an error.
RETRIES = 2
# The default, and one to switch to.
MODELS = ("mock-model", "other-model")


def save(name: str, contents: object) -> None:
    path = Path.home() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(contents if isinstance(contents, str) else json.dumps(contents, indent=2) + "\n")


def claude(url: str, trusted: str) -> Variables:
    answers = {
        "hasCompletedOnboarding": True,
        # It knows a key by its last 20 characters.
        "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
        "projects": {trusted: {"hasTrustDialogAccepted": True}},
    }
    save(".claude.json", answers)
    return {
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": str(RETRIES),
        "CLAUDE_CODE_TMPDIR": os.environ["TMPDIR"],
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
    }


def codex(url: str, trusted: str) -> Variables:
    settings = f"""\
model = "mock-model"
model_provider = "lab"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
apps = false
daemon_updates = false
plugins = false

[model_providers.lab]
name = "lab"
base_url = "{url}/v1"
env_key = "LAB_API_KEY"
wire_api = "responses"

[projects.{json.dumps(trusted, ensure_ascii=False)}]
trust_level = "trusted"
"""
    save(".codex/config.toml", settings)
    return {"LAB_API_KEY": KEY}


def gemini(url: str, trusted: str) -> Variables:
    settings = {
        "general": {
            "enableAutoUpdate": False,
            "enableAutoUpdateNotification": False,
            "maxAttempts": RETRIES + 1,
        },
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }
    save(".gemini/settings.json", settings)
    save(".gemini/trustedFolders.json", {trusted: "TRUST_FOLDER"})
    # Naming a model spares each prompt a request that chooses one.
    return {"GEMINI_API_KEY": KEY, "GEMINI_MODEL": "gemini-2.5-pro", "GOOGLE_GEMINI_BASE_URL": url}


def opencode(url: str, trusted: str) -> Variables:
    provider = {
        "npm": "@ai-sdk/anthropic",
        "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
        "models": {"mock-model": {"limit": {"context": 200_000, "output": 8000}}},
    }
    settings = {
        "$schema": "https://opencode.ai/config.json",
        "enabled_providers": ["lab"],
        "model": "lab/mock-model",
        "provider": {"lab": provider},
        "share": "disabled",
        # No flag makes it ask before a command; `--agent cautious` does.
        "agent": {"cautious": {"mode": "primary", "permission": {"bash": "ask"}}},
    }
    save(".config/opencode/opencode.json", settings)
    downloads = ("AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "MODELS_FETCH")
    return {f"OPENCODE_DISABLE_{name}": "1" for name in downloads} | {"npm_config_offline": "true"}


def qwen(url: str, trusted: str) -> Variables:
    # With a key of its own, since a test may take ANTHROPIC_API_KEY away from Claude Code.
    model = {"baseUrl": url, "envKey": "LAB_API_KEY", "generationConfig": {"maxRetries": RETRIES}}
    settings = {
        "general": {"enableAutoUpdate": False},
        # These errands have tools and the whole conversation, so the mock would take them for turns.
        "memory": {"enableManagedAutoDream": False, "enableManagedAutoMemory": False},
        "ui": {"enableFollowupSuggestions": False},
        "model": {"name": MODELS[0]},
        "modelProviders": {"anthropic": [{"id": name, **model} for name in MODELS]},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "anthropic"}},
    }
    save(".qwen/settings.json", settings)
    return {"LAB_API_KEY": KEY}


def copilot(url: str, trusted: str) -> Variables:
    save(".copilot/config.json", {"trustedFolders": [trusted]})
    return {
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_MODEL": MODELS[0],
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_API_KEY": KEY,
        "COPILOT_PROVIDER_BASE_URL": url,
        "COPILOT_PROVIDER_TYPE": "anthropic",
    }


def pi(url: str, trusted: str) -> Variables:
    models = [{"id": name} for name in MODELS]
    provider = {"baseUrl": url, "api": "anthropic-messages", "apiKey": KEY, "models": models}
    save(".pi/agent/models.json", {"providers": {"lab": provider}})
    settings = {"defaultProvider": "lab", "defaultModel": MODELS[0], "retry": {"maxRetries": RETRIES}}
    save(".pi/agent/settings.json", settings)
    return {"PI_OFFLINE": "1"}


def kimi(url: str, trusted: str) -> Variables:
    digest = hashlib.sha256(trusted.encode()).hexdigest()[:12]
    save(f".kimi-code/workspace-trust/wd_{Path(trusted).name}_{digest}", {"root": trusted, "trustedAt": 1})
    return {
        "KIMI_CODE_NO_AUTO_UPDATE": "1",
        "KIMI_DISABLE_TELEMETRY": "1",
        "KIMI_LOOP_MAX_ATTEMPTS_PER_STEP": str(RETRIES + 1),
        "KIMI_MODEL_API_KEY": KEY,
        "KIMI_MODEL_BASE_URL": url,
        "KIMI_MODEL_NAME": MODELS[0],
        "KIMI_MODEL_PROVIDER_TYPE": "anthropic",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="the mock's address, with /t/TAG")
    parser.add_argument("trusted", help="the folder in which no CLI asks whether to trust it")
    options = parser.parse_args()
    for configure in (claude, codex, gemini, opencode, qwen, copilot, pi, kimi):
        for key, value in configure(options.url, options.trusted).items():
            print(f"{key}={value}")


if __name__ == "__main__":
    main()
