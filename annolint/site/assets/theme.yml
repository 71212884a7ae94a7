# Settings under which a site finds Chinese words, reads from disk and asks nothing of other hosts.
use_directory_urls: false
theme:
  name: material
  language: zh
  font: false
  icon:
    logo: material/comment-check-outline
  features:
    - navigation.prune
    - navigation.footer
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: black
      accent: blue
      toggle: {icon: material/weather-night, name: 切换到深色}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: black
      accent: blue
      toggle: {icon: material/weather-sunny, name: 切换到浅色}
plugins:
  search:
    separator: '[\s\u200b\u3000\-、。，．？！；：（）【】“”《》,.:;=()\[\]]+'
