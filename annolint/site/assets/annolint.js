// Pages read well without this script. It adds the run switch, tooltips and name highlighting.
(() => {
  "use strict";
  if (window.annolintLoaded) return;
  window.annolintLoaded = true;

  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const closest = (event, selector) => event.target.closest?.(selector);

  // A browser may refuse storage, as in a private window.
  const memory = {
    get(key) {
      try { return JSON.parse(sessionStorage.getItem(`annolint.${key}`)) ?? []; } catch { return []; }
    },
    set(key, value) {
      try { sessionStorage.setItem(`annolint.${key}`, JSON.stringify(value)); } catch {}
    },
  };

  function showRun(key) {
    for (const element of all(".al-page [data-run]")) element.hidden = element.dataset.run !== key;
  }

  function restoreChoices() {
    for (const layer of memory.get("hidden")) {
      for (const box of all(".al-filter input")) if (box.value === layer) box.checked = false;
    }
    const select = document.querySelector(".al-runs select");
    if (!select) return;
    const offered = [...select.options].map((option) => option.value);
    select.value = memory.get("runs").find((key) => offered.includes(key)) ?? offered[0];
    showRun(select.value);
  }

  document.addEventListener("change", (event) => {
    if (closest(event, ".al-runs")) {
      const key = event.target.value;
      showRun(key);
      memory.set("runs", [key, ...memory.get("runs").filter((other) => other !== key)]);
    } else if (closest(event, ".al-filter")) {
      memory.set("hidden", all(".al-filter input:not(:checked)").map((box) => box.value));
    }
  });

  // Names: a symbol and its variable light up together, within their function or class.
  const NAME = ".al-listing :is(var, [data-var])";
  const nameOf = (element) => element.dataset.var ?? element.textContent;
  let lit = [];

  function light(element) {
    for (const other of lit) other.classList.remove("al-lit");
    lit = [];
    if (!element) return;
    const scope = element.closest("section, .al-listing");
    const owner = scope.parentElement.closest("section");
    const ownerNotes = owner ? all(":scope > .al-row [data-var]", owner) : [];
    const name = nameOf(element);
    lit = [...all("var, [data-var]", scope), ...ownerNotes].filter((other) => nameOf(other) === name);
    for (const other of lit) other.classList.add("al-lit");
  }

  // Tooltips: for a glossary term, and for an axis of a shape.
  const EXPLAINED = ".al-term, .al-page abbr";
  const tip = document.createElement("div");
  Object.assign(tip, { className: "al-tip", id: "al-tip", role: "tooltip", hidden: true });
  let explained = null;
  let closing = 0;
  let isTouch = false;

  function closeTip() {
    explained?.removeAttribute("aria-describedby");
    explained = null;
    tip.hidden = true;
  }

  function tipContent(element) {
    if (element.matches("abbr")) {
      element.dataset.meaning ??= element.title;
      element.removeAttribute("title");
      return element.dataset.meaning;
    }
    const term = decodeURIComponent(element.hash.slice(1));
    return all(".al-tips > p").find((entry) => entry.dataset.term === term).cloneNode(true);
  }

  function openTip(element) {
    clearTimeout(closing);
    if (element === explained) return;
    closeTip();
    explained = element;
    element.setAttribute("aria-describedby", tip.id);
    tip.replaceChildren(tipContent(element));
    document.body.append(tip);
    tip.style.left = "0";
    tip.hidden = false;
    const at = element.getBoundingClientRect();
    const left = Math.min(at.left, document.documentElement.clientWidth - tip.offsetWidth - 8);
    const fitsBelow = at.bottom + tip.offsetHeight + 12 < innerHeight;
    tip.style.left = `${Math.max(left, 8) + scrollX}px`;
    tip.style.top = `${(fitsBelow ? at.bottom + 4 : at.top - tip.offsetHeight - 4) + scrollY}px`;
  }

  document.addEventListener("pointerdown", (event) => { isTouch = event.pointerType !== "mouse"; });

  document.addEventListener("pointerover", (event) => {
    if (event.pointerType !== "mouse") return;
    light(closest(event, NAME));
    const element = closest(event, EXPLAINED);
    clearTimeout(closing);
    if (element) openTip(element);
    else if (explained && !closest(event, ".al-tip")) closing = setTimeout(closeTip, 150);
  });

  document.addEventListener("focusin", (event) => {
    if (event.target.matches(".al-term:focus-visible")) openTip(event.target);
    else if (!closest(event, ".al-tip, .al-term")) closeTip();
  });

  const closeContents = () => all(".al-contents[open]").forEach((list) => { list.open = false; });

  document.addEventListener("click", (event) => {
    if (!closest(event, ".al-contents summary")) closeContents();
    if (!isTouch) return;
    light(closest(event, NAME));
    const element = closest(event, EXPLAINED);
    if (element && element !== explained) {
      event.preventDefault(); // A finger cannot hover, so its first tap explains.
      event.stopPropagation();
      openTip(element);
    } else if (!closest(event, ".al-tip")) closeTip();
  }, true);

  document.addEventListener("keydown", (event) => {
    isTouch = false;
    if (event.key !== "Escape") return;
    closeTip();
    closeContents();
  });

  // Material searches on keyup alone, which picking a word from an input method need not send.
  document.addEventListener("input", (event) => {
    if (closest(event, ".md-search__input")) event.target.dispatchEvent(new Event("keyup"));
  });

  function showPosition() {
    const label = document.querySelector(".al-here");
    if (!label) return;
    const edge = label.getBoundingClientRect().bottom + 60;
    const current = all(".al-listing section").findLast((section) => {
      const { top, bottom } = section.getBoundingClientRect();
      return top <= edge && bottom > edge;
    });
    label.textContent = current?.firstElementChild.textContent ?? "";
  }

  document.addEventListener("scroll", showPosition, { passive: true });

  // Material announces each page on `document$`, also those that it swaps in without a reload.
  const start = () => window.document$ ? window.document$.subscribe(restoreChoices) : restoreChoices();
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", start);
  else start();
})();
